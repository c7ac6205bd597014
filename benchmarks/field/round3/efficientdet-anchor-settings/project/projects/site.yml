project_name: site
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
anchors_scales: '[2 ** 0, 2 ** (1.0 / 3.0), 2 ** (2.0 / 3.0)]'
anchors_ratios: '[(1.0, 1.0), (1.4, 0.7), (0.7, 1.4)]'
obj_list: [helmet, vest, cone, ladder, barrier]
