# Offers a service, and looks it up through the host's resolver.
job "named" {
  group "named" {
    service {
      name    = "db"
      address = "203.0.113.5"
    }

    task "named" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "until getent hosts db.service.consul > /var/log/found; do sleep 0.1; done; exec sleep 86400"]
      }
    }
  }
}
