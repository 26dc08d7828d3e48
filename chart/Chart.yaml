apiVersion: v2
name: fairhead
description: Fairhead's API, workers and migration. Postgres, Redis and the bucket are yours to provide.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
