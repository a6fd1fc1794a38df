# A destroy stops the job, waits for the detach, and only then deletes the volume.
# The two terraform_data stand for nomad_csi_volume and nomad_job, so that this needs no registry.

terraform {
  required_version = ">= 1.11"
  required_providers {
    slipway = { source = "localhost/slipway/slipway" }
  }
}

variable "volume" {
  type    = string
  default = "my-volume"
}

resource "terraform_data" "volume" {
  input = var.volume

  provisioner "local-exec" {
    when        = destroy
    command     = "nomad volume delete \"$VOLUME\""
    environment = { VOLUME = self.input }
  }
}

resource "slipway_volume_detach" "this" {
  volumes = [terraform_data.volume.output]
}

resource "terraform_data" "job" {
  depends_on = [slipway_volume_detach.this]

  provisioner "local-exec" {
    when    = destroy
    command = "nomad job stop -detach web"
  }
}
