# The rights that the cluster workflows need. Bind the role to slipway's user or service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # Needed only where Longhorn or Rook is installed.
  - {apiGroups: [longhorn.io], resources: [volumes, replicas], verbs: [list]}
  - {apiGroups: [ceph.rook.io], resources: [cephclusters], verbs: [list]}
  # Needed only for a task or a hold on a worker that does not run Talos, whose kubelet's lease shows that it is back.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
