# Prints 1, 2, 3 and so on, so that a lost or repeated line shows. It ends with code 7 once /run/finish exists.
job "count" {
  type = "batch"

  group "count" {
    restart {
      attempts = 0
    }
    reschedule {
      attempts = 0
    }

    task "count" {
      driver = "raw_exec"
      user   = "nobody"

      config {
        command = "/bin/sh"
        args    = ["-c", "n=0; until [ -e /run/finish ]; do n=$((n+1)); echo $n; sleep 0.2; done; echo last $n; exit 7"]
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
