# Long runs of real jobs.
