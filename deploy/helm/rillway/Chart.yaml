apiVersion: v2
name: rillway
description: A Rillway cluster, with coordinators and workers, for a Kafka that you have
type: application
version: 0.2.0
appVersion: "0.2.0"
