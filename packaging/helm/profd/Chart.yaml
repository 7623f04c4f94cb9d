apiVersion: v2
name: profd
description: A continuous profiler on each node
type: application
version: 0.1.0
appVersion: 0.1.0
