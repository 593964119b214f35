# The shipped third-family detector.
name: detector
seed: 0

# The metamodel, spectral and polytrope priors are left out on purpose: they are the blind test.
ensembles:
  mean-field: {prior: {kind: mean_field}, count: 25287}
  nodes: {prior: nodes, count: 100000, <<: &cuts {least_max_mass: 1.9, keep: one_branch, shard_size: 10000}}
  agnostic: {prior: agnostic, count: 100000, <<: *cuts}
  # A transition bends the curve, but leaves it in one piece. These are the kinks of `nsray infer`.
  kinked:
    prior:
      kind: hybrid
      hadronic: agnostic
      transition_density: [180, 900]
      relative_jump: [0.05, 1.5]
      core_cs2: [0.2, 1]
      linear_core: true
    count: 40000
    <<: *cuts
  # Near misses: the jump is about half or more of Seidov's, at which the curve would break.
  strongly-kinked:
    prior: &strong
      kind: hybrid
      hadronic:
        kind: sound_speed
        reading: nodes
        densities: [250, 350, 500, 700, 1000, 1400, 2000]
        cs2_range: [0.01, 0.7]
        chiral: band
      transition_density: [250, 700]
      relative_jump: [0.3, 1]
      core_cs2: [0.6, 1]
    count: 60000
    <<: *cuts
  kinked-mean-field: {prior: {<<: *strong, hadronic: mean-field}, count: 20000, <<: *cuts}
  twins: {prior: {kind: hybrid, hadronic: nodes}, count: 50000, least_max_mass: 1.9, keep: twins, shard_size: 10000}

models:
  third-family:
    kind: third_family
    one_branch: [mean-field, nodes, agnostic, kinked, strongly-kinked, kinked-mean-field]
    shares: [3, 2, 3, 1, 2, 3]
    kinked: [kinked, strongly-kinked, kinked-mean-field]
    twins: twins
    network: {rounds: 3, width: 64}
    sets_per_epoch: 450000
    training:
      {epochs: 36, batch_size: 384, optimizer: muon, learning_rate: 0.004, one_cycle: true, max_gradient_norm: 1}
    calibration_sets: 1300000

report:
  published_tables: true  # needs LALSuite, which `make install` brings
