# Traefik as a job. It reads the catalog through its own socket, with a token that can do little else.

variable "program" {
  default = "/usr/local/bin/traefik"
}

variable "watch" {
  description = "Follow the event stream, rather than poll"
  default     = true
}

job "traefik" {
  group "traefik" {
    network {
      port "web" {}
    }

    service {
      name     = "traefik"
      provider = "nomad"
      port     = "web"
    }

    task "traefik" {
      driver = "raw_exec"

      identity {
        env = true
      }

      config {
        command = var.program
        args = [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.web.address=${NOMAD_ADDR_web}",
          "--providers.providersThrottleDuration=50ms",
          "--providers.nomad.endpoint.address=unix:///proc/self/cwd/secrets/api.sock",
          "--providers.nomad.endpoint.token=${NOMAD_TOKEN}",
          "--providers.nomad.exposedByDefault=false",
          "--providers.nomad.refreshInterval=200ms",
          "--providers.nomad.watch=${var.watch}",
        ]
      }
    }
  }
}
