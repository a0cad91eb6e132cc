# A job that runs every five minutes, on whichever node has room. `agent job periodic force report` runs it now.
job "report" {
  type = "batch"

  periodic {
    crons            = ["*/5 * * * *"]
    time_zone        = "UTC"
    prohibit_overlap = true
  }

  group "report" {
    task "disk" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"Disk space on $NODE at $(date):\"; df -h ."]
      }

      env {
        NODE = "${node.unique.name}"
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
