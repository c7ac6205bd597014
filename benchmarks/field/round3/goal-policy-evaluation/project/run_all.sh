for env in FetchReach FetchPush; do
    for critic in monolithic asym-max; do
        python main.py --env-name $env --critic $critic --seed 100
    done
done
