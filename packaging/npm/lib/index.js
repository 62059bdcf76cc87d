/// <reference lib="esnext.disposable" preserve="true" />
// Runs Settee, a store to which Couchbase's SDKs connect, for tests.

const { execFile } = require('node:child_process')

const { SetteeError, binary, environment } = require('./command.js')
const { Fault, caller } = require('./controls.js')
const { serve } = require('./process.js')

const BASELINE = 'settee.baseline'

/**
 * @typedef {object} Options
 * @property {readonly string[]} [buckets] Each `BUCKET` or `BUCKET.SCOPE.COLLECTION` to create beside `default`.
 * @property {string} [seed] A folder of documents to load.
 * @property {string} [username] `Administrator` by default.
 * @property {string} [password] `password` by default.
 * @property {readonly string[]} [args] More options of `settee serve`.
 */

/** @typedef {'temporary_failure' | 'latency' | 'disconnect' | 'cas_conflict' | 'lost_ack'} FaultKind */

/**
 * @typedef {object} FaultOptions
 * @property {string | readonly string[]} [op] Only these operations, such as `upsert`, `read` or `write`.
 * @property {string} [prefix] Only keys that start with this.
 * @property {string} [collection] Only this `BUCKET.SCOPE.COLLECTION`.
 * @property {number} [count] Only so many requests.
 * @property {number} [delayMs] For `latency`, which needs it.
 */

/**
 * What the writes to keys of one pattern have cost.
 * @typedef {object} Pattern
 * @property {string} collection
 * @property {string} pattern
 * @property {number} mutations
 * @property {number} changed_bytes
 * @property {number} item_bytes
 * @property {number | null} amplification
 * @property {number} largest_item_bytes
 * @property {number | null} growth_bytes_per_day
 * @property {number | null} days_until_limit
 * @property {number} cas_conflicts
 * @property {number} rejected
 * @property {boolean} sampled
 */

/**
 * A misspelt option must not pass for one that was left out.
 * @param {object} others
 */
function refuseUnknown(others) {
  const [name] = Object.keys(others)
  if (name) throw new SetteeError(`there is no option ${name}`)
}

/** A running server with a temporary store, as `start` gives it. */
class Server {
  #binary
  #running
  #call
  #hasBaseline = false

  /**
   * @param {string} program
   * @param {import('./process.js').Running} running
   * @param {{ username: string, password: string }} login
   */
  constructor(program, running, login) {
    const { connection_string, kv, mgmt, query, analytics, mqtt, data, tls } = running.ready
    this.#binary = program
    this.#running = running
    this.#call = caller(running, login)
    /** What an SDK connects to. */
    this.connectionString = connection_string
    /** The options that the SDK's `connect` needs. With `--tls`, they name the certificate to trust. */
    this.login = { ...login, ...(tls && { security: { trustStorePath: tls.certificate } }) }
    /** The ports without TLS. */
    this.ports = { kv, mgmt, query, analytics, mqtt }
    /** The store's folder. */
    this.data = data
    this.pid = running.pid
  }

  /**
   * Takes the store and its clock back to the baseline, or to the start. Clears the faults and the profile.
   * @returns {Promise<void>}
   */
  async reset() {
    if (this.#hasBaseline) {
      // A request that a fault holds up is refused after a restore, so the faults go second.
      await this.restore(BASELINE)
      await this.clearFaults()
    } else {
      await this.#call('POST', 'reset')
    }
    await this.profile({ reset: true })
  }

  /**
   * Makes the present state the one that `reset` goes back to: call it after set-up that tests share.
   * @returns {Promise<void>}
   */
  async setBaseline() {
    await this.checkpoint(BASELINE)
    this.#hasBaseline = true
  }

  /**
   * The store's time.
   * @returns {Promise<Date>}
   */
  async now() {
    return new Date((await this.#call('GET', 'clock')).now)
  }

  /**
   * Moves the store's clock on, and gives its new time.
   * @param {number} seconds As in the SDK's expiries, and not milliseconds.
   * @returns {Promise<Date>}
   */
  async advance(seconds) {
    return new Date((await this.#call('POST', 'clock', { advance: seconds })).now)
  }

  /**
   * Keeps the whole store's state under this name.
   * @param {string} [name]
   * @returns {Promise<void>}
   */
  async checkpoint(name = 'default') {
    await this.#call('POST', 'checkpoint', { name })
  }

  /**
   * Goes back to a checkpoint. Faults stay.
   * @param {string} [name]
   * @returns {Promise<void>}
   */
  async restore(name = 'default') {
    await this.#call('POST', 'restore', { name })
  }

  /**
   * Forgets a checkpoint.
   * @param {string} name
   * @returns {Promise<void>}
   */
  async deleteCheckpoint(name) {
    await this.#call('DELETE', `checkpoints/${encodeURIComponent(name)}`)
  }

  /**
   * Makes key-value requests fail: all, or those that the options fit.
   * @param {FaultKind} kind
   * @param {FaultOptions} [options]
   * @returns {Promise<Fault>}
   */
  async fault(kind, options = {}) {
    const { op, prefix, collection, count, delayMs, ...others } = options
    refuseUnknown(others)
    const { id } = await this.#call('POST', 'faults', { kind, op, prefix, collection, count, delay_ms: delayMs })
    return new Fault(this.#call, id)
  }

  /**
   * Ends every fault.
   * @returns {Promise<void>}
   */
  async clearFaults() {
    await this.#call('DELETE', 'faults')
  }

  /**
   * What the writes have cost, by key pattern, the dearest first. `reset` then starts the count afresh.
   * @param {{ reset?: boolean }} [options]
   * @returns {Promise<Pattern[]>}
   */
  profile(options = {}) {
    return this.#call(options.reset ? 'DELETE' : 'GET', 'profile')
  }

  /**
   * Runs a `settee` command, such as `ingest`, on the store, and gives its output. Not on Windows.
   * @param {readonly string[]} words
   * @param {{ input?: string | Uint8Array }} [options]
   * @returns {Promise<string>}
   */
  run(words, options = {}) {
    return new Promise((resolve, reject) => {
      this.#running.check()
      const settings = { env: environment(), maxBuffer: Infinity }
      const child = execFile(this.#binary, ['--data', this.data, ...words], settings, (error, output, messages) => {
        if (!error) return resolve(output)
        reject(new SetteeError(`settee ended with status ${error.signal ?? error.code}. ${messages}`.trim()))
      })
      // A command need not read its input.
      child.stdin?.on('error', () => {}).end(options.input)
    })
  }

  /**
   * Ends the server and removes its store. It may be called again.
   * @returns {Promise<void>}
   */
  stop() {
    return this.#running.stop()
  }

  /** @returns {Promise<void>} */
  [Symbol.asyncDispose]() {
    return this.stop()
  }
}

/**
 * Starts `settee serve --temp` on free loopback ports. The server ends at `stop`, or with this process.
 * @param {Options} [options]
 * @returns {Promise<Server>}
 */
async function start(options = {}) {
  const { buckets = [], seed, username = 'Administrator', password = 'password', args = [], ...others } = options
  refuseUnknown(others)
  const words = [buckets].flat().map((name) => `--bucket=${name}`)
  if (seed !== undefined) words.push(`--seed=${seed}`)
  const program = binary()
  const running = await serve(program, words.concat(args), { CB_USERNAME: username, CB_PASSWORD: password })
  return new Server(program, running, { username, password })
}

module.exports = { Fault, Server, SetteeError, binary, start }
