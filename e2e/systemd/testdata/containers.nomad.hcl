# One container that stays within its limits, and one that uses ever more memory.
job "containers" {
  type = "batch"

  group "calm" {
    task "calm" {
      driver = "docker"

      config {
        image             = "busybox:1"
        command           = "sh"
        args              = ["-c", "echo started; exec sleep 86400"]
        network_mode      = "host"
        memory_hard_limit = 64
        pids_limit        = 50
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }

  group "hog" {
    restart {
      attempts = 0
    }
    reschedule {
      attempts = 0
    }

    task "hog" {
      driver = "docker"

      config {
        image        = "busybox:1"
        command      = "tail"
        args         = ["/dev/zero"]
        network_mode = "host"
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
