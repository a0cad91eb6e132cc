# Three replicas of a small web service. The server is the agent's own binary, so this runs on any node as it is.
job "web" {
  group "web" {
    count = 3

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    update {
      min_healthy_time = "500ms"
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "${attr.unique.caravan.executable}"
        args = [
          "hello",
          "-listen", "${NOMAD_ADDR_http}",
          "-text", "Hello from replica ${NOMAD_ALLOC_INDEX} on ${node.unique.name}",
        ]
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
