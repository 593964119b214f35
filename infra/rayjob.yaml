# A study on KubeRay 1.5.1 or later: kubectl apply -f infra/rayjob.yaml
# The secret nsray-storage holds MLFLOW_TRACKING_URI and the AWS_* variables of the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nsray-study
spec:
  entrypoint: python -m jobs.study third_family --out s3://nsray/third-family
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}  # nsray learns from this one what the cluster can grow to.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - &container
              name: ray
              image: nsray  # Build infra/Dockerfile, and name your registry's copy here.
              envFrom: [secretRef: {name: nsray-storage}]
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
        maxReplicas: 6  # With no GPU nodes, set 0, or nsray waits 20 minutes for one.
        rayStartParams: {}
        template:
          spec:
            containers:
              - <<: *container
                resources: {limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}}
