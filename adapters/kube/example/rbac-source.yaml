# For the application's cluster. The operator only reads here.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: shop, name: cidrwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: shop, name: cidrwatch}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Only with -override.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [egress]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: shop, name: cidrwatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cidrwatch}
subjects: [{kind: ServiceAccount, namespace: shop, name: cidrwatch}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cidrwatch}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cidrwatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cidrwatch}
subjects: [{kind: ServiceAccount, namespace: shop, name: cidrwatch}]
