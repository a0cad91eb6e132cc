# Traefik on every node, routing to the services that have the tag traefik.enable=true, such as the one in
# container.nomad.hcl. It reads the catalog through the Task API, so there is no token to create.

variable "port" {
  description = "The port to serve on"
  default     = 8080
}

variable "watch" {
  description = "Follow the event stream. With false, ask once a second."
  default     = true
}

job "traefik" {
  type = "system"

  group "traefik" {
    network {
      port "web" {
        static = var.port
      }
    }

    service {
      name     = "traefik"
      provider = "nomad"
      port     = "web"

      check {
        type     = "http"
        path     = "/ping"
        interval = "5s"
        timeout  = "2s"
      }
    }

    update {
      min_healthy_time = "1s"
    }

    task "traefik" {
      driver = "docker"

      # This gives the task secrets/api.sock and NOMAD_TOKEN.
      identity {
        env = true
      }

      config {
        image        = "traefik:v3.7"
        network_mode = "host"
        args = [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.web.address=${NOMAD_ADDR_web}",
          "--ping.entryPoint=web",
          "--providers.providersThrottleDuration=200ms",
          "--providers.nomad.endpoint.address=${NOMAD_UNIX_ADDR}",
          "--providers.nomad.exposedByDefault=false",
          "--providers.nomad.refreshInterval=1s",
          "--providers.nomad.watch=${var.watch}",
        ]
      }

      resources {
        cpu    = 200
        memory = 256
      }
    }
  }
}
