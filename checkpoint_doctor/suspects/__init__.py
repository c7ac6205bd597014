"""Each suspect proposes changes. It runs nothing, and may guess freely: a trial will judge."""
