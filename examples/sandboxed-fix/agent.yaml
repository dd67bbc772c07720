# Commands run unasked inside the sandbox. Leaving it, and committing, wait for you.
instructions: Find the cause before you edit, add a test for it, and commit on a branch.
policy:
  preset: sandbox
  ask: ["git commit"]
  deny: ["git push --force"]
limits:
  max_steps: 100
  max_cost_usd: 2
