# The main job on Kubernetes, for KubeRay 1.6 or later: `kubectl apply -f rayjob.yaml`. It has not been launched.
# Fill in each YOUR-..., and make the secret xpose-keys. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: xpose-build
spec:
  entrypoint: python jobs/build_evidence.py
  # A retry gets a new cluster, and does only what is missing.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      # The head runs the driver and no actor. A job cannot outlive it, so keep it off spot nodes.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          serviceAccountName: &account YOUR-SERVICE-ACCOUNT
          # A public image is pulled even if this secret does not exist.
          imagePullSecrets: &registry
            - name: xpose-registry
          containers:
            - name: ray
              image: &image YOUR-IMAGE  # Built from the Dockerfile.
              env: &env
                - {name: XPOSE_WORKSPACE, value: "s3://YOUR-BUCKET/workspace"}
                - {name: XPOSE_CONFIG, value: gpu}
                - {name: AWS_REGION, value: us-west-2}
                # The worker groups below, since Ray does not tell a job what its autoscaler may add.
                - name: XPOSE_NODES
                  value: '[{"count": 8, "cpus": 14, "gpus": 0, "memory_gib": 26},
                           {"count": 4, "cpus": 14, "gpus": 1, "memory_gib": 96}]'
              envFrom: &keys
                - secretRef: {name: xpose-keys}
              resources:
                limits: {cpu: "4", memory: 24Gi, ephemeral-storage: 100Gi}
    # Workers may run on spot nodes: add your cloud's nodeSelector and tolerations for them.
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 8
        template:
          spec:
            serviceAccountName: *account
            imagePullSecrets: *registry
            containers:
              - name: ray
                image: *image
                env: *env
                envFrom: *keys
                resources:
                  limits: {cpu: "14", memory: 26Gi, ephemeral-storage: 20Gi}
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 4
        template:
          spec:
            serviceAccountName: *account
            imagePullSecrets: *registry
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: *image
                env: *env
                envFrom: *keys
                resources:
                  # The disk holds 72 GB of weights.
                  limits: {cpu: "14", memory: 96Gi, ephemeral-storage: 150Gi, nvidia.com/gpu: "1"}
  # The pod that submits the job runs the same image, and KubeRay's own template for it has no pull secret.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      imagePullSecrets: *registry
      containers:
        - name: submitter
          image: *image
          resources:
            limits: {cpu: "1", memory: 1Gi}
