# The service on KubeRay: kubectl apply -f infra/rayservice.yaml
# The secret nsray-token holds NSRAY_TOKEN. Scoring needs no GPU; that group serves jobs sent here.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: nsray
spec:
  serveConfigV2: |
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
  rayClusterConfig:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - &container
              name: ray
              image: nsray  # Build infra/Dockerfile, and name your registry's copy here.
              envFrom: [secretRef: {name: nsray-token}]
              resources: {limits: {cpu: "4", memory: 16Gi}}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers: [*container]
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - <<: *container
                resources: {limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}}
