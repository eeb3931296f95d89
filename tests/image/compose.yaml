# Laid over ../../compose.yaml by run.sh. Paths start from the top of the project.
services:
  llama:
    image: loopbreak-test
    pull_policy: never
    entrypoint: ["python", "/model.py"]
    command: !reset []
    volumes: !override
      - ./tests/image/model.py:/model.py:ro
    healthcheck:
      test: ["CMD", "python", "-c", "import socket; socket.create_connection(('127.0.0.1', 8080))"]
      interval: 1s
      retries: 60

  loopbreak:
    image: loopbreak-test
    environment:
      LOOPBREAK_ADMIN_TOKEN: only-for-this-test
      LOOPBREAK_INCIDENT_LOG: "off"  # so that only the state folder can bring the incident back
