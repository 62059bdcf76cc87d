// Calls to the server's test controls, under `/settee/` on the management port.

const { request } = require('node:http')
const { text } = require('node:stream/consumers')
const { URLSearchParams } = require('node:url')

const { SetteeError } = require('./command.js')

const CALL_MS = 60_000

/** @typedef {(method: string, path: string, fields?: Record<string, unknown>) => Promise<any>} Call */

/**
 * @param {import('./process.js').Running} running
 * @param {{ username: string, password: string }} login
 * @returns {Call}
 */
function caller(running, { username, password }) {
  // Not `fetch`, which tests often replace; and an agent of its own takes no proxy.
  const server = { host: '127.0.0.1', port: running.ready.mgmt, auth: `${username}:${password}`, agent: false }
  return async (method, path, fields = {}) => {
    running.check()
    const query = new URLSearchParams()
    for (const [name, value] of Object.entries(fields)) if (value !== undefined) query.set(name, String(value))
    /** @type {import('node:http').IncomingMessage} */
    const reply = await new Promise((resolve, reject) => {
      const sent = request({ ...server, method, path: `/settee/${path}?${query}`, timeout: CALL_MS }, resolve)
      sent.on('timeout', () => sent.destroy(new Error('it took too long')))
      sent.on('error', (cause) => reject(new SetteeError(`the server did not answer: ${cause.message}`, { cause })))
      sent.end()
    })
    const body = await text(reply)
    if (reply.statusCode === 200) return JSON.parse(body)
    throw new SetteeError(body.startsWith('{') ? Object.values(JSON.parse(body).errors).join('; ') : reply.statusMessage)
  }
}

/** A fault that has been added. */
class Fault {
  #call
  #id
  /** @type {number | undefined} */
  #finalHits

  /**
   * @param {Call} call
   * @param {number} id
   */
  constructor(call, id) {
    this.#call = call
    this.#id = id
  }

  /** @returns {Promise<number | undefined>} */
  async #liveHits() {
    /** @type {{ id: number, hits: number }[]} */
    const faults = await this.#call('GET', 'faults')
    return faults.find(({ id }) => id === this.#id)?.hits
  }

  /**
   * How many requests it has met, counting an SDK's retries.
   * @returns {Promise<number>}
   */
  async hits() {
    const hits = this.#finalHits ?? (await this.#liveHits())
    if (hits === undefined) throw new SetteeError("the fault's hits were lost when all faults were cleared")
    return hits
  }

  /**
   * Ends the fault, if it has not been cleared already.
   * @returns {Promise<void>}
   */
  async clear() {
    if ((await this.#liveHits()) === undefined) return
    this.#finalHits = (await this.#call('DELETE', `faults/${this.#id}`)).hits
  }
}

module.exports = { Fault, caller }
