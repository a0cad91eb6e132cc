# Uses ever more memory.
job "hog" {
  type = "batch"

  group "hog" {
    restart {
      attempts = 0
    }
    reschedule {
      attempts = 0
    }

    task "hog" {
      driver = "raw_exec"

      config {
        command = "/usr/bin/tail"
        args    = ["/dev/zero"]
      }
      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
