// The agent, model and auto mode that the user has chosen in opencode's terminal UI. It keeps them to itself until the
// next prompt, and has no call that gives them all, so they are read from the labels under its input box.
import { birth, Board, fs, path, quietly } from "../shared/board.js"

/**
 * @typedef {object} Screen  What each major version's UI gives in its own way.
 * @property {any} renderer
 * @property {() => string | undefined} session  The one that is shown.
 * @property {() => {id: string, name: string}[]} agents
 * @property {(labels: string[]) => {providerID: string, modelID: string, variant?: string} | undefined} model
 */

/** The texts in a part of the screen, without the input box and the dots between them. @param {any} node @param {any} box @returns {string[]} */
function labelsIn(node, box) {
  if (node === box) return []
  const own = typeof node.plainText === "string" ? [node.plainText.trim()] : []
  return [...own, ...node.getChildren().flatMap((/** @type {any} */ child) => labelsIn(child, box))].filter((text) => text && text !== "·")
}

/** Keep the board's record of the choices up to date. @param {string} name  The agent's. @param {Screen} screen @returns {() => void} Stops that. */
function followChoices(name, screen) {
  const board = new Board(name)
  const owner = { pid: process.pid, birth: quietly(birth) }
  /** @type {{session?: string, text?: string}} */
  let last = {}

  function forget() {
    if (last.session) fs.rmSync(path.join(board.folder("choices"), `${last.session}@${process.pid}.json`), { force: true })
    last = {}
  }

  function look() {
    const session = screen.session()
    if (session !== last.session) forget()
    // While a dialog has the focus, the last record stands.
    const box = screen.renderer.currentFocusedRenderable
    const [first, ...rest] = session && box?.traits?.role ? labelsIn(box.parent, box) : []
    const agent = screen.agents().find((each) => each.name.toLowerCase() === first?.toLowerCase())?.id
    if (!agent) return
    const choices = { session, agent, auto: rest[0] === "auto", model: screen.model(rest) }
    if (JSON.stringify(choices) !== last.text) board.write("choices", `${session}@${process.pid}`, { ...choices, ...owner, heard: Date.now() / 1000 })
    last = { session, text: JSON.stringify(choices) }
  }

  const timer = setInterval(() => quietly(look), 200)
  return () => {
    clearInterval(timer)
    quietly(forget)
  }
}

export { followChoices }
