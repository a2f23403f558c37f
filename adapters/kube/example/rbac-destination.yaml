# For the cluster that admits the application.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: db, name: cidrwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: db, name: cidrwatch}
rules:
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [from-checkout]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [from-checkout]
    verbs: [get, update]
  # RBAC cannot narrow create to a name. To do without these two, create both
  # objects yourself, the policy with the label
  # app.kubernetes.io/managed-by=cidrwatch. If the policy is then deleted, the
  # operator can only report it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: db, name: cidrwatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cidrwatch}
subjects: [{kind: ServiceAccount, namespace: db, name: cidrwatch}]
