# A container behind a port. `agent service info site` says where it is.
job "site" {
  group "site" {
    network {
      port "http" {
        to = 80
      }
    }

    service {
      name     = "site"
      provider = "nomad"
      port     = "http"

      # With traefik.nomad.hcl running, this is also served on its port.
      tags = ["traefik.enable=true", "traefik.http.routers.site.rule=PathPrefix(`/`)"]

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    # Time for a proxy to notice that an instance has left the catalog, before it is stopped.
    shutdown_delay = "3s"

    update {
      min_healthy_time = "1s"
    }

    task "nginx" {
      driver = "docker"

      config {
        image   = "nginx:1.27-alpine"
        ports   = ["http"]
        volumes = ["local/site:/usr/share/nginx/html:ro"]
      }

      template {
        destination = "local/site/index.html"
        data        = <<-EOT
          <h1>Hello from a container on {{ env "node.unique.name" }}</h1>
        EOT
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
