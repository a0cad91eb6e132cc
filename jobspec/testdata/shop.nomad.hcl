# One of each block that Caravan runs.
variable "release" {
  type    = string
  default = "1.4.2"
}

job "shop" {
  meta = { owner = "café" }

  constraint {
    attribute = attr.kernel.name
    value     = "linux"
  }
  affinity {
    attribute = "${meta.disk}"
    value     = "ssd"
  }
  spread {
    attribute = "${node.datacenter}"
    target "east" { percent = 70 }
  }
  update {}
  migrate {}
  reschedule {}

  group "web" {
    count = 2

    scaling {
      max = 9
      policy { cooldown = "1m" }
    }
    update {}
    migrate {}
    reschedule {}
    restart {}
    disconnect {}
    ephemeral_disk {}
    volume "assets" {
      source    = "assets"
      read_only = true
    }
    network {
      mode = "bridge"
      dns { servers = ["192.0.2.53"] }
      port "http" { to = 8080 }
      port "admin" { static = 9090 }
    }
    service {
      name = "${JOB}-front"
      port = "http"
      check_restart { limit = 3 }
      check {
        type     = "http"
        path     = "/ready"
        interval = "5s"
        timeout  = "2s"
        check_restart {}
      }
    }

    task "app" {
      driver = "docker"
      config {
        image = "shop:${var.release}"
        auth {
          username = "deploy"
          password = "hunter2"
        }
      }
      env { PORT = "${NOMAD_PORT_http}" }
      resources {
        network {
          port "metrics" {}
        }
      }
      restart {}
      logs {}
      identity {}
      lifecycle { hook = "poststart" }
      dispatch_payload { file = "input" }
      artifact { source = "https://example.com/theme.tgz" }
      volume_mount {
        volume      = "assets"
        destination = "/srv"
      }
      action "flush" { command = "/bin/flush" }
      template {
        destination = "local/app.conf"
        change_mode = "script"
        change_script { command = "/bin/reload" }
        wait { min = "1s" }
        data = <<-EOT
          greeting = "grüß dich"

          db = {{ key "db" }}
        EOT
      }
    }
  }
}
