terraform {
  required_version = ">= 1.9"
}

variable "cluster" {
  description = "The name that the cluster gives for itself."
  type        = string
}

variable "control_plane_addresses" {
  description = "The machines that may be control planes. The first stays to the end."
  type        = list(string)

  validation {
    condition     = length(var.control_plane_addresses) > 0 && alltrue([for address in var.control_plane_addresses : can(cidrhost("${address}/32", 0))])
    error_message = "control_plane_addresses must be one or more IP addresses."
  }
}

variable "worker_addresses" {
  description = "The machines that may be workers."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for address in var.worker_addresses : can(cidrhost("${address}/32", 0))])
    error_message = "worker_addresses must be IP addresses: once the cluster is gone, a name proves nothing."
  }

  validation {
    condition     = length(distinct(concat(var.control_plane_addresses, var.worker_addresses))) == length(var.control_plane_addresses) + length(var.worker_addresses)
    error_message = "An address may stand only once in control_plane_addresses and worker_addresses."
  }
}

variable "control_plane_count" {
  description = "How many of control_plane_addresses, from the first on, are in the cluster. All by default."
  type        = number
  default     = null

  validation {
    condition     = contains(range(1, length(var.control_plane_addresses) + 1), coalesce(var.control_plane_count, 1))
    error_message = "control_plane_count must be from 1 to the number of control_plane_addresses."
  }
}

variable "worker_count" {
  description = "How many of worker_addresses, from the first on, are in the cluster. All by default."
  type        = number
  default     = null

  validation {
    condition     = contains(range(length(var.worker_addresses) + 1), coalesce(var.worker_count, 0))
    error_message = "worker_count must be from 0 to the number of worker_addresses."
  }
}
