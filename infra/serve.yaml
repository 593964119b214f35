# The service on a running cluster: serve deploy infra/serve.yaml
# The replicas need NSRAY_TOKEN in their environment, and do not start without it.
http_options:
  host: 0.0.0.0
  port: 8000
applications:
  - name: nsray
    import_path: nsray.service.deployment:application
    args:
      models: []  # all the shipped ones; or names, folders and models:/ URIs
    deployments:
      - name: nsray
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 8}
      - name: inference
        ray_actor_options: {num_cpus: 1}
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 1}
