# The sandbox's cluster.
cluster                 = "sandbox"
control_plane_addresses = ["198.19.250.1", "198.19.250.2", "198.19.250.3"]
worker_addresses        = ["198.19.250.11", "198.19.250.12", "198.19.250.13"]
