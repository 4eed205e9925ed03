apiVersion: v2
name: wyegate
description: One MCP endpoint in front of many MCP servers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
