# Added to docker-compose.yml by check.sh: the image that it has built, a scripted model, and no way in or out.
networks:
  default: { internal: true }

services:
  control-plane:
    image: localhost/holdfast-check
    ports: !reset []

  worker:
    image: localhost/holdfast-check
    environment:
      HOLDFAST_MODEL:
      ANTHROPIC_API_KEY: scripted-model-key
      ANTHROPIC_BASE_URL: http://model:8000

  temporal-ui:
    ports: !reset []

  # Runs each line of the task as a shell command. This container also plays the user.
  model:
    image: localhost/holdfast-check
    user: node
    init: true
    working_dir: /opt/holdfast
    entrypoint: [node, --input-type=module, --eval]
    command:
      - |
        import { connect, createServer } from "node:net";
        import { pipeline } from "node:stream";
        import { startScriptedModel } from "@holdfast/runner/testing";
        function reply({ task, step }) {
          const command = task.trim().split("\n")[step];
          return command ? { calls: [{ name: "execute", args: { command } }] } : "Done.";
        }
        await startScriptedModel(reply, { port: 8001 });
        // The scripted model listens only on loopback.
        createServer((socket) => pipeline(socket, connect(8001, "127.0.0.1"), socket, () => {})).listen(8000);
