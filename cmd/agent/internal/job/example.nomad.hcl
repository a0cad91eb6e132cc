# Run this file with `agent job run`, and read its output with `agent job logs -f example`.
# Then change it, and see what that would do with `agent job plan`.
variable "greeting" {
  # Override it with -var greeting=Hi.
  default = "Hello"
}

job "example" {
  # A service is kept running. The other types are batch, system and sysbatch.
  type = "service"

  # The tasks of a group run together on one node. Each copy of a group is an alloc.
  group "greeters" {
    # Copies go to different nodes where they can.
    count = 2

    # A new version replaces one alloc at a time, and is rolled back if it does not stay up.
    update {
      max_parallel     = 1
      min_healthy_time = "1s"
      auto_revert      = true
    }

    # The node picks a free port, which the task finds in NOMAD_PORT_http.
    network {
      port "http" {}
    }

    task "greet" {
      # exec runs a program in isolation, as the user nobody. That takes an agent that runs as root: with any
      # other, write "raw_exec", which isolates nothing. For a container, write instead:
      #   driver = "docker"
      #   config {
      #     image = "nginx:stable"
      #     ports = ["http"]
      #   }
      # and give the port above `to = 80`.
      driver = "exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while true; do echo \"$GREETING from $NOMAD_ALLOC_NAME\"; sleep 5 & wait; done"]
      }

      env {
        GREETING = var.greeting
      }

      # What the task reserves on its node: CPU in MHz, and memory in MB, which is also its limit.
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
