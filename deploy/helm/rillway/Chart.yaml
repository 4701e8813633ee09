apiVersion: v2
name: rillway
description: A Rillway cluster, with coordinators and workers, for a Kafka that you have
type: application
version: 0.1.0
appVersion: "0.1.0"
