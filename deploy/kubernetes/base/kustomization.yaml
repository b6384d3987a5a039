# The three roles, on your own PostgreSQL and RabbitMQ. docs/how-to/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fanpost
resources: [ingest.yaml, splitter.yaml, notifier.yaml]

images:
  - name: fanpost
    newName: registry.example.com/fanpost
    newTag: 0.2.0

# A change here renames the ConfigMap, and so replaces the pods. docs/reference/settings.md lists the settings.
configMapGenerator:
  - name: fanpost
    literals:
      - FANPOST_PUBLIC_URL=https://hooks.example.com
      # Subscribers inside the cluster are refused unless their network is named here.
      - FANPOST_ALLOW_NETWORKS=
      - FANPOST_HOST=0.0.0.0
      - FANPOST_DATABASE_URL_FILE=/etc/fanpost/database-url
      - FANPOST_AMQP_URL_FILE=/etc/fanpost/amqp-url
      - FANPOST_ENCRYPTION_KEY_FILE=/etc/fanpost/encryption-key
