// JSON with nothing lost: numbers keep their spelling, and objects the order of their members.

import { h, visible } from './dom.js'

/** A number as it was spelled. JavaScript's own would round it. */
export class Numeral {
  /** @param {string} text */
  constructor(text) {
    this.text = text
  }
}

/** @typedef {null | boolean | string | Numeral | JsonArray | JsonObject} Json */
/** @typedef {Array<Json>} JsonArray */
/** @typedef {Map<string, Json>} JsonObject */

const TOKEN = /\s*([{}[\]:,"]|[^\s{}[\]:,"]+)/y
const MAX_INDENTS = 32
/** Past this, colouring costs the browser more than it gives the reader. */
const MAX_COLOURED_CHARACTERS = 100_000

/**
 * The tokens of valid JSON, or of its start. A string that is cut short is left out.
 * @param {string} text
 * @returns {Generator<string>}
 */
function* tokens(text) {
  for (let at = 0; ; ) {
    TOKEN.lastIndex = at
    const match = TOKEN.exec(text)
    if (!match) return
    at = TOKEN.lastIndex
    if (match[1] !== '"') {
      yield match[1]
      continue
    }
    const start = at - 1
    while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1
    if (at >= text.length) return
    yield text.slice(start, ++at)
  }
}

/**
 * Reads valid JSON. If it is cut short, so is the last of the values that were open.
 * @param {string} text
 * @returns {Json}
 */
export function parse(text) {
  /** @type {JsonArray} */
  const whole = []
  /** @type {(JsonArray | JsonObject)[]} */
  const open = [whole]
  /** @type {string | undefined} */
  let name
  for (const token of tokens(text)) {
    const parent = open[open.length - 1]
    if (token === '}' || token === ']') open.pop()
    else if (token === ',' || token === ':') continue
    else if (parent instanceof Map && name === undefined) name = JSON.parse(token)
    else {
      const value = start(token)
      if (Array.isArray(parent)) parent.push(value)
      // Of two members with one name the first counts, as it does in the store.
      else if (!parent.has(name ?? '')) parent.set(name ?? '', value)
      name = undefined
      if (value instanceof Map || Array.isArray(value)) open.push(value)
    }
  }
  return whole[0] ?? null
}

/**
 * @param {string} token
 * @returns {Json}
 */
function start(token) {
  if (token === '{') return new Map()
  if (token === '[') return []
  if (token[0] === '"') return JSON.parse(token)
  return token[0] === 'n' ? null : token[0] === 't' ? true : token[0] === 'f' ? false : new Numeral(token)
}

/**
 * Compact text. Once that has `most` characters, arrays and objects get no more members.
 * @param {Json} value
 * @returns {string}
 */
export function stringify(value, most = Infinity) {
  if (value instanceof Numeral) return value.text
  if (value === null || typeof value !== 'object') return JSON.stringify(value)
  let text = ''
  for (const [name, member] of value.entries()) {
    if (text.length >= most) break
    text += (text && ',') + (typeof name === 'string' ? `${JSON.stringify(name)}:` : '')
    text += stringify(member, most - text.length - 1)
  }
  return Array.isArray(value) ? `[${text}]` : `{${text}}`
}

/**
 * The member at a path of names, if there is one.
 * @param {Json | undefined} value
 * @param {string[]} names
 * @returns {Json | undefined}
 */
export function member(value, ...names) {
  return names.reduce((parent, name) => (parent instanceof Map ? parent.get(name) : undefined), value)
}

/**
 * The tokens, and the space that lays them out.
 * @param {string} text
 * @returns {Generator<string>}
 */
function* laidOut(text) {
  let [depth, previous] = [0, '']
  for (const token of tokens(text)) {
    const [opened, closes] = [previous === '{' || previous === '[', token === '}' || token === ']']
    depth += Number(opened) - Number(closes)
    if (previous === ',' || opened !== closes) yield '\n' + '  '.repeat(Math.min(depth, MAX_INDENTS))
    else if (previous === ':') yield ' '
    yield (previous = token)
  }
}

/**
 * Valid JSON with a member to a line. Only the space between tokens changes.
 * @param {string} text
 */
export const indent = (text) => [...laidOut(text)].join('')

/**
 * Why text is not JSON, or nothing if it is.
 * @param {string} text
 */
export function fault(text) {
  try {
    JSON.parse(text)
    return ''
  } catch (error) {
    return error instanceof Error ? error.message : String(error)
  }
}

/**
 * Valid JSON, or its start, laid out and coloured.
 * @param {string} text
 */
export function jsonView(text) {
  const view = h('pre', { class: 'code', tabindex: 0 })
  const parts = [...laidOut(text)]
  let plain = ''
  parts.forEach((part, index) => {
    const isSpace = part[0] === '\n' || part === ' '
    if (isSpace || '{}[]:,'.includes(part) || text.length > MAX_COLOURED_CHARACTERS) {
      plain += isSpace ? part : visible(part)
      return
    }
    const kind = part[0] !== '"' ? 'number' : parts[index + 1] === ':' ? 'name' : 'string'
    view.append(plain, h('span', { class: kind }, visible(part)))
    plain = ''
  })
  view.append(plain)
  return view
}
