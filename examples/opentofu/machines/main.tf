# Servers of the sandbox, from the rack to a running system and back.

terraform {
  required_version = ">= 1.11"
  required_providers {
    slipway = { source = "localhost/slipway/slipway" }
  }
}

# Ephemeral, so that a saved plan does not hold it.
variable "bmc_password" {
  type      = string
  ephemeral = true
}

variable "servers" {
  type = map(object({ mac = string, bmc = string }))
  default = {
    node01 = { mac = "52:54:00:00:00:01", bmc = "198.18.0.1" }
    node02 = { mac = "52:54:00:00:00:02", bmc = "198.18.0.2" }
  }
}

variable "protected" {
  type    = bool
  default = true
}

resource "slipway_machine" "server" {
  for_each = var.servers

  hostname         = each.key
  pxe_mac_address  = each.value.mac
  power_type       = "ipmi"
  power_parameters = { power_address = each.value.bmc, power_user = "admin" }
  power_secrets    = { power_pass = var.bmc_password }
  tags             = ["compute"]

  # It names no NIC and no disk, so a re-commission cannot make it wrong.
  layout = yamlencode({
    interfaces = [{ match = { pxe = true }, links = [{ subnet = "198.19.0.0/16", mode = "auto" }] }]
    disks      = [{ match = { min_size = "100GB" }, fs_type = "xfs", mount_point = "/data" }]
  })
  deploy = { distro_series = "noble" }

  deletion_protection = var.protected
  decommission        = { allow_deployed = true, erase = "secure" }
}

output "addresses" {
  value = { for name, server in slipway_machine.server : name => server.addresses }
}
