// Calls to the server that the page came from.

import { Numeral, fault, member, parse } from './json.js'
import { encode } from './route.js'

/** @typedef {import('./json.js').Json} Json */
/** @typedef {import('./route.js').Fields} Fields */
/** @typedef {{scope: string, name: string, read: boolean, write: boolean, select: boolean}} Collection */
/** @typedef {{user: string, version: string, temporary: boolean, collections: Collection[]}} Session */

const TOKEN = 'settee.session'
/** How much of a statement's reply is kept, from its start and from its end. */
export const MAX_REPLY_CHARACTERS = 8 << 20
const REPLY_END_CHARACTERS = 256 << 10
/** The largest body that the server reads from a caller who has not logged in. */
const MAX_STRANGER_BYTES = 16 << 10

export class Refusal extends Error {
  /**
   * @param {number} status 0 if there was no reply.
   * @param {string} message
   */
  constructor(status, message) {
    super(message)
    this.status = status
  }
}

/** @type {() => Promise<void>} */
let askForLogin = () => Promise.reject(new Refusal(401, 'Log in first'))

/** @param {() => Promise<void>} ask Resolves once the user has logged in. */
export function onLoginNeeded(ask) {
  askForLogin = ask
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  const token = sessionStorage.getItem(TOKEN)
  const headers = { ...options.headers, ...(token && { Authorization: `Session ${token}` }) }
  try {
    // Without credentials of its own to offer, the browser does not put up its own login box.
    return await fetch(`..${path}`, { ...options, headers, credentials: 'omit' })
  } catch (error) {
    throw options.signal?.aborted ? error : new Refusal(0, 'The server cannot be reached. Is it still running?')
  }
}

/**
 * @param {number} status
 * @param {string} body
 */
function refusal(status, body) {
  const errors = body.startsWith('{"errors":{') && Object.values(JSON.parse(body).errors)
  const message = errors ? errors.join('; ') : body.slice(0, 500) || `The server answered with status ${status}`
  return new Refusal(status, message[0].toUpperCase() + message.slice(1))
}

/**
 * Makes a call, after a login if one is needed, so that an ended session loses no work.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function call(path, options) {
  if (!sessionStorage.getItem(TOKEN)) await askForLogin()
  // With an ended session, a large body would be refused for its size.
  if (options.body && new Blob([/** @type {BlobPart} */ (options.body)]).size > MAX_STRANGER_BYTES) {
    await call('/settee/session', { signal: options.signal })
  }
  const response = await send(path, options)
  if (response.ok) return response
  const body = await response.text()
  // A statement's own errors, a missing role among them, are part of its reply.
  if (body.startsWith('{"requestID"')) return new Response(body)
  if (response.status !== 401) throw refusal(response.status, body)
  sessionStorage.removeItem(TOKEN)
  return call(path, options)
}

/**
 * Only for replies whose numbers all fit JavaScript's.
 * @param {string} path
 * @param {Fields} fields
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(path, fields, signal) {
  return (await call(`${path}?${encode(fields)}`, { signal })).json()
}

/**
 * @param {string} user
 * @param {string} password
 */
export async function logIn(user, password) {
  const response = await send('/settee/session', { method: 'POST', body: new URLSearchParams({ user, password }) })
  if (!response.ok) throw refusal(response.status, await response.text())
  sessionStorage.setItem(TOKEN, (await response.json()).token)
}

export async function logOut() {
  await send('/settee/session', { method: 'DELETE' }).catch(() => {})
  sessionStorage.removeItem(TOKEN)
}

/**
 * @typedef {object} Answer
 * @property {Json[]} rows
 * @property {boolean} isCut Whether there were more rows.
 * @property {{code: number, msg: string, line?: number, column?: number}[]} errors
 * @property {{msg: string}[]} warnings
 * @property {{elapsedTime?: string, resultCount?: number, mutationCount?: number}} metrics
 */

/**
 * Runs a statement, and keeps as many of its rows as the page can hold.
 * @param {string} statement
 * @param {{scope: string, signal: AbortSignal, readonly: boolean}} options
 * @returns {Promise<Answer>}
 */
export async function query(statement, { scope, signal, readonly }) {
  const context = `default:\`${scope.replace(/\.(?=[^.]*$)/, '`.`')}\``
  const body = JSON.stringify({ statement, query_context: context, readonly, signature: false })
  const headers = { 'Content-Type': 'application/json' }
  const response = await call('/_p/query/query/service', { method: 'POST', headers, body, signal })
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader()
  // A statement that changes documents would stop half done if nobody read its reply.
  const mayStop = readonly || /^[\s(]*(SELECT|FROM)\b/i.test(statement)
  let [start, end, isCut] = ['', '', false]
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    isCut ||= start.length >= MAX_REPLY_CHARACTERS
    if (!isCut) start += piece.value
    else if (mayStop) await reader.cancel()
    end = (end + piece.value).slice(-REPLY_END_CHARACTERS)
  }
  const reply = parse(isCut ? start.slice(0, MAX_REPLY_CHARACTERS) : start)
  const results = member(reply, 'results')
  // The last row of a reply that was cut is not whole.
  const rows = Array.isArray(results) ? results.slice(0, isCut ? -1 : undefined) : []
  const outcome = plain(isCut ? outcomeIn(end) : reply, 'results')
  return { errors: [], warnings: [], metrics: {}, ...outcome, rows, isCut }
}

/**
 * What follows the rows, if this is the end of a reply.
 * @param {string} end
 * @returns {Json}
 */
function outcomeIn(end) {
  for (const name of ['errors', 'warnings', 'status']) {
    const text = `{${end.slice(end.lastIndexOf(`],"${name}":`) + 2)}`
    if (!fault(text)) return parse(text)
  }
  return null
}

/**
 * @param {Json} value
 * @param {string} [except] A member to leave out.
 * @returns {any}
 */
function plain(value, except) {
  if (value instanceof Numeral) return Number(value.text)
  if (Array.isArray(value)) return value.map((element) => plain(element))
  if (!(value instanceof Map)) return value
  return Object.fromEntries([...value].filter(([name]) => name !== except).map(([name, it]) => [name, plain(it)]))
}

/**
 * The rows of one of the console's own statements.
 * @param {string} statement
 * @param {string} scope
 * @param {AbortSignal} signal
 */
export async function select(statement, scope, signal) {
  const { rows, errors } = await query(statement, { scope, signal, readonly: true })
  if (errors.length > 0) throw new Refusal(errors[0].code === 13014 ? 403 : 400, errors[0].msg)
  return rows
}
