# Runs on every node until it is told to stop, which takes it a second. It notes both in /var/log/stay.
# It also starts a daemon that leaves its process group, and has a secret, which is a mount.
job "stay" {
  type = "system"

  group "stay" {
    task "stay" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'sleep 1; echo stopped >> /var/log/stay; exit 1' INT
          setsid sleep 86400 &
          echo started >> /var/log/stay
          wait
        SCRIPT
        ]
      }
      template {
        data        = "secret"
        destination = "secrets/file"
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
