# Keeps a file on a sticky disk.
job "keeper" {
  group "keeper" {
    ephemeral_disk {
      sticky = true
    }

    update {
      min_healthy_time = "100ms"
    }

    task "keeper" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo rows > $NOMAD_ALLOC_DIR/data/table; exec sleep 86400"]
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
