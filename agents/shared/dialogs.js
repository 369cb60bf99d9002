// Answering the dialogs of an agent that descends from Pi. No event lets an extension do that, so they are wrapped.
import { quietly } from "./board.js"

/**
 * @param {any} ui @param {any} bridge @param {() => string} id  Of the session that the UI shows.
 * @param {(title: string) => {text?: string, call?: string, harmless?: Promise<boolean>}} [about]  What more is known of a question.
 */
function watchQuestions(ui, bridge, id, about = () => ({})) {
  for (const name of ["confirm", "select"]) {
    // OMP hands out a proxy, whose methods would call ours again.
    const own = Object.getOwnPropertyDescriptor(ui, name)?.value ?? ui[name]
    const show = own.original ?? own.bind(ui)
    const watched = async (/** @type {string} */ title, /** @type {any} */ body, /** @type {any} */ options) => {
      const [yes, no] = name === "confirm" ? [true, false] : [/^(yes|allow|approve)( once)?$/i, /^(no|deny|block)$/i].map((word) => body.find((/** @type {string} */ each) => word.test(each)))
      if (!quietly(() => bridge.sessions.get(id())?.busy)) return show(title, body, options)
      const { text = name === "confirm" ? `${title}\n${body}` : title, call, harmless } = about(title)
      if (yes && quietly(() => bridge.fence(id()))) return no
      if (yes && (await harmless)) return yes
      const [closing, key, session] = [new AbortController(), String(Math.random()), id()]
      const reply = yes && ((/** @type {boolean} */ given) => closing.abort({ chosen: given ? yes : no }))
      bridge.update(session, {}, ({ asks }) => asks.set(key, { text, call, reply }))
      try {
        const chosen = await show(title, body, { ...options, signal: AbortSignal.any([closing.signal, options?.signal].filter(Boolean)) })
        return closing.signal.aborted ? closing.signal.reason.chosen : chosen
      } finally {
        quietly(() => bridge.update(session, {}, ({ asks }) => asks.delete(key)))
      }
    }
    ui[name] = Object.assign(watched, { original: show })
  }
}

/** Without a key. @returns {string[]} */
function commandLine() {
  return process.argv.filter((word, at, all) => !word.startsWith("--api-key") && all[at - 1] !== "--api-key")
}

export { commandLine, watchQuestions }
