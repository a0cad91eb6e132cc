# Two tiers, joined by a template: the front gets its answer from the back, wherever that runs.
#
#   agent service info shop-front                              # then: curl ADDRESS
#   agent var put -force consul/shop greeting="Good morning"   # the next answer has it
job "shop" {
  update {
    min_healthy_time = "1s"
  }

  group "back" {
    network {
      port "http" {
        to = 80
      }
    }

    service {
      name     = "shop-back"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/greeting"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "server" {
      driver = "docker"

      config {
        image = "busybox:1.37"
        args  = ["httpd", "-f", "-p", "80", "-h", "/local"]
        ports = ["http"]
        init  = true
      }

      # The server reads this file for each request, so a change needs no restart.
      template {
        destination = "local/greeting"
        change_mode = "noop"
        data        = <<-EOT
          {{ keyOrDefault "shop/greeting" "Hello" }} from the back, on {{ env "node.unique.name" }}
        EOT
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }

  group "front" {
    network {
      port "http" {}
    }

    service {
      name     = "shop-front"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "server" {
      driver = "docker"

      # On the host's network it reaches the back under `agent dev` too, where all ports are on loopback.
      config {
        image        = "busybox:1.37"
        args         = ["httpd", "-f", "-p", "${NOMAD_ADDR_http}", "-h", "/local/www"]
        network_mode = "host"
        init         = true
      }

      # Rendered again whenever the back moves or its check changes, which restarts this task with the new address.
      template {
        destination = "local/back.env"
        env         = true
        splay       = "0s"
        data        = <<-EOT
          {{ range service "shop-back" }}BACK={{ .Address }}:{{ .Port }}
          {{ end }}
        EOT
      }

      template {
        destination = "local/www/cgi-bin/index.cgi"
        perms       = "755"
        data        = <<-EOT
          #!/bin/sh
          if greeting=$(timeout 2 wget -q -O - "http://$BACK/greeting"); then
            printf 'Content-Type: text/plain\r\n\r\n%s\n' "$greeting"
          else
            printf 'Status: 502 Bad Gateway\r\n\r\n'
          fi
        EOT
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
