"""The work that runs on Ray: simulation, training, whole studies, sweeps and injections."""
