# The nodes of a Talos cluster that is already bootstrapped. See README.md.
# Values reach slipway through `environment`, so the shell never reads them as code.

locals {
  control_planes = slice(var.control_plane_addresses, 0, coalesce(var.control_plane_count, length(var.control_plane_addresses)))
  workers        = slice(var.worker_addresses, 0, coalesce(var.worker_count, length(var.worker_addresses)))

  # Each address, with the name of the secret that holds its machine config.
  nodes = merge(
    { for address in local.control_planes : address => "CONTROLPLANE" },
    { for address in local.workers : address => "WORKER" },
  )
}

# Keyed by address, so that a change to a list never moves a resource to another machine.
resource "terraform_data" "node" {
  for_each = local.nodes

  provisioner "local-exec" {
    command     = "exec slipway cluster scale-up --yes --wait-for-lock 1h --config-secret=\"$SECRET\" -- \"$ADDRESS\""
    environment = { ADDRESS = each.key, SECRET = each.value }
  }

  # After the cluster's destruction this finds the machine in maintenance mode, and does nothing.
  provisioner "local-exec" {
    when        = destroy
    command     = "exec slipway cluster scale-down --yes --wait-for-lock 1h --missing-ok -- \"$ADDRESS\""
    environment = { ADDRESS = each.key }
  }
}

# It depends on the nodes, so it is destroyed before them. A change of `input` never replaces it.
resource "terraform_data" "cluster" {
  depends_on = [terraform_data.node]
  input      = { name = var.cluster, addresses = keys(local.nodes) }

  provisioner "local-exec" {
    when        = destroy
    command     = "exec slipway cluster destroy --yes --wait-for-lock 1h --missing-ok --confirm=\"$NAME\" --node=\"$ADDRESSES\""
    environment = { NAME = self.input.name, ADDRESSES = join(",", self.input.addresses) }
  }
}
