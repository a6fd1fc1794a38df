# The ACL policy that slipway's Nomad token needs:
#   nomad acl policy apply slipway policy.hcl
#   nomad acl token create -name slipway -policy slipway

# A drain needs every namespace. To delete volumes only, name theirs.
namespace "*" {
  capabilities = [
    "list-jobs",
    "read-job",
    "submit-job",       # stop, restart, purge; ask whether a service can move
    "dispatch-job",     # restart a dispatched job
    "csi-mount-volume", # restart a job that has a CSI volume
    "csi-write-volume", # delete and snapshot
    "alloc-lifecycle",  # drain a node where a system job holds a volume
  ]
}

# To restart a job that also mounts host volumes.
host_volume "*" {
  policy = "write"
}

plugin {
  policy = "read"
}

# To delete volumes only, "read" is enough: it explains a wait for a lost node.
node {
  policy = "write"
}
