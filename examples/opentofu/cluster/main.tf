# The sandbox's Talos cluster. This one manifest scales it up and down, upgrades it and destroys it.

terraform {
  required_version = ">= 1.11"
  required_providers {
    slipway = { source = "localhost/slipway/slipway" }
  }
}

# A saved plan holds this path, and not what is in the files.
variable "configs" {
  description = "The directory that has controlplane.yaml and worker.yaml."
  type        = string
}

variable "control_planes" {
  type    = map(string)
  default = { cp-1 = "198.19.250.1", cp-2 = "198.19.250.2", cp-3 = "198.19.250.3" }
}

variable "workers" {
  type    = map(string)
  default = { w-1 = "198.19.250.11", w-2 = "198.19.250.12", w-3 = "198.19.250.13" }
}

# A new version, such as v1.13.10, is a rolling upgrade.
variable "talos_version" {
  type    = string
  default = null
}

variable "protected" {
  type    = bool
  default = true
}

resource "slipway_talos_cluster" "this" {
  name = "sandbox"
  nodes = merge(
    { for key, address in var.control_planes : key => { address = address, config = file("${var.configs}/controlplane.yaml") } },
    { for key, address in var.workers : key => { address = address, config = file("${var.configs}/worker.yaml") } },
  )
  talos_version       = var.talos_version
  deletion_protection = var.protected
}
