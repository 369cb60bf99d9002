// The agent, model and auto mode that the user has chosen in opencode's terminal UI. It keeps them to itself until the
// next prompt, and has no call that gives them all, so they are read from the labels under its input box.
import { birth, Board, quietly } from "../shared/board.js"

/**
 * @typedef {object} Screen  What each major version's UI gives in its own way.
 * @property {Ui.Renderer} renderer
 * @property {() => string | undefined} session  The one that is shown.
 * @property {() => Ui.Agent[]} agents
 * @property {(labels: string[]) => Ui.Model | undefined} model
 */

/**
 * List the texts in a part of the screen, without the input box and the dots between them.
 * @param {Ui.Element} node @param {Ui.Element} box @returns {string[]}
 */
function labelsIn(node, box) {
  if (node === box) return []
  const own = typeof node.plainText === "string" ? [node.plainText.trim()] : []
  return [...own, ...node.getChildren().flatMap((child) => labelsIn(child, box))].filter((text) => text && text !== "·")
}

/** Keep the board's record of the choices up to date. @param {string} name  The agent's. @param {Screen} screen @returns {() => void} Stops that. */
function followChoices(name, screen) {
  const board = new Board(name)
  const owner = { pid: process.pid, birth: birth() }
  /** @type {{session?: string, text?: string}} */
  let last = {}

  /** Delete the record of the session that was shown last. */
  function forget() {
    if (last.session) board.remove("choices", `${last.session}@${process.pid}`)
    last = {}
  }

  /** Read the labels, and write the record if they have changed. */
  function refresh() {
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

  const timer = setInterval(() => quietly(refresh), 200)
  return () => {
    clearInterval(timer)
    quietly(forget)
  }
}

export { followChoices }
