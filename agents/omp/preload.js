// Runs before OMP's own script in a handoff's pane. OMP draws the history before it sends the first prompt, and loading
// the grammars for that takes over a second. Begun here, on another thread, it is over by then.
import fs from "node:fs"

try {
  const natives = await import(Bun.resolveSync("@oh-my-pi/pi-natives", fs.realpathSync(Bun.main)))
  natives.warmHighlighter().catch(() => {})
} catch {
  // A release without them only starts later.
}
