// The parts that pages are made of.

import { Refusal } from './api.js'
import { fill, h, verbatim } from './dom.js'
import { bytes, clock, rounded } from './format.js'
import { Numeral, stringify } from './json.js'

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {Child | Child[]} Content */

const MAX_CELL_CHARACTERS = 200

/**
 * @param {Content} title
 * @param {Content} tools What goes beside the title.
 * @param {Content[]} content
 */
export function card(title, tools, ...content) {
  const head = h('header', {}, h('h2', {}, title), h('div', { class: 'tools' }, tools))
  return h('section', { class: 'card' }, head, ...content)
}

/**
 * @param {string} label
 * @param {Content} value
 * @param {Content} note
 * @param {{href?: string, tone?: string | false}} options
 */
export function tile(label, value, note, { href, tone } = {}) {
  const parts = [h('span', {}, label), h('strong', {}, value), h('small', {}, note)]
  return h(href ? 'a' : 'div', { class: `tile ${tone || ''}`, href }, parts)
}

/**
 * Says why there is nothing to show, and what to do about it.
 * @param {string} title
 * @param {Content[]} advice
 */
export function empty(title, ...advice) {
  return h('div', { class: 'empty' }, h('strong', {}, title), advice.map((line) => h('p', {}, line)))
}

/** @param {string} text */
export const code = (text) => h('code', {}, text)

/**
 * @param {'bad' | 'warn' | 'info'} tone
 * @param {Content[]} content
 */
export function notice(tone, ...content) {
  return h('div', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'note' }, ...content)
}

/** @typedef {{until: string, locations: string[]} | null} Archived */

/**
 * Says which hours a view leaves out.
 * @param {Archived} archived
 */
export function archiveNotice(archived) {
  if (archived === null) return null
  const where = verbatim(archived.locations.join(', '))
  return notice('info', h('span', {}, `Hours before ${clock(Date.parse(archived.until))} UTC have moved to the archive at `, where, ', and are left out here.'))
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error))

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {import('./dom.js').Attributes} attributes
 */
export const button = (label, click, attributes = {}) => h('button', { type: 'button', click, ...attributes }, label)

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {[string, string][]} choices Each value and its name.
 * @param {string} chosen
 * @param {(value: string) => unknown} choose
 */
export function segments(label, choices, chosen, choose) {
  /** @param {string | undefined} value */
  const press = (value) => buttons.forEach((it, at) => it.setAttribute('aria-pressed', String(choices[at][0] === value)))
  const buttons = choices.map(([value, name]) =>
    button(name, () => {
      press(value)
      choose(value)
    }),
  )
  press(chosen)
  return Object.assign(h('div', { class: 'segments', role: 'group', 'aria-label': label }, buttons), { press })
}

/**
 * @param {string} label
 * @param {[string, string][]} choices Each value and its name.
 * @param {string} chosen
 * @param {(value: string) => unknown} choose
 */
export function menu(label, choices, chosen, choose) {
  const options = choices.map(([value, name]) => h('option', { value, selected: value === chosen }, name))
  const select = h('select', { 'aria-label': label }, options)
  select.addEventListener('change', () => choose(select.value))
  return select
}

/**
 * The box that `/` moves to.
 * @param {string} label
 * @param {string} value
 * @param {() => unknown} input
 */
export function searchBox(label, value, input) {
  const attributes = { placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/', spellcheck: 'false' }
  return h('input', { type: 'search', autocomplete: 'off', value, input, ...attributes })
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {Content} title
 * @property {(row: Row) => Content} cell
 * @property {string} [class] `right` for figures, `wide` for the column that gives way.
 * @property {'ascending' | 'descending'} [sorted]
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const titles = columns.map((it) => h('th', { scope: 'col', class: it.class, 'aria-sort': it.sorted }, it.title))
  const lines = rows.map((row) => h('tr', {}, columns.map((it) => h('td', { class: it.class }, it.cell(row)))))
  const whole = h('table', { keydown: stepRows }, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, lines))
  return h('div', { class: 'rows' }, whole)
}

/**
 * Lets the arrow keys go from one row's link to the next.
 * @param {KeyboardEvent & {target: Element}} event
 */
function stepRows(event) {
  const row = event.target.closest('tbody tr')
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key]?.querySelector('a')
  if (next) event.preventDefault()
  next?.focus()
}

/**
 * A value on one line. Strings have no quotes, and a missing value leaves a dash.
 * @param {import('./json.js').Json | undefined} value
 */
export function valueCell(value) {
  if (value === undefined) return h('span', { class: 'faint', title: 'MISSING' }, '–')
  if (typeof value === 'string') return verbatim(value, MAX_CELL_CHARACTERS)
  const text = verbatim(stringify(value, MAX_CELL_CHARACTERS + 1), MAX_CELL_CHARACTERS)
  return h('span', { class: value instanceof Numeral ? 'numeral' : 'literal' }, text)
}

/**
 * Columns for the members of rows that are objects, in the order in which they are met.
 * @param {(import('./json.js').Json | undefined)[]} rows
 * @returns {(Column<import('./json.js').Json | undefined> & {name: string})[]}
 */
export function memberColumns(rows) {
  const objects = rows.filter((row) => row instanceof Map)
  /** @type {Map<string, boolean>} */
  const holdsNumbers = new Map()
  for (const object of objects) {
    for (const [name, value] of object) {
      holdsNumbers.set(name, (holdsNumbers.get(name) ?? true) && (value instanceof Numeral || value === null))
    }
  }
  return [...holdsNumbers].map(([name, isNumeric]) => ({
    name,
    title: verbatim(name, 60),
    class: isNumeric ? 'right' : '',
    cell: (row) => valueCell(row instanceof Map ? row.get(name) : undefined),
  }))
}

/**
 * A bar that shows how much of a limit is used.
 * @param {number} used
 * @param {number} limit
 */
export function gauge(used, limit) {
  const share = used / limit
  const percent = share < 0.001 ? '<0.1%' : `${rounded(Math.floor(share * 1000) / 10)}%`
  const level = h('span', { class: share >= 0.9 ? 'bad' : share >= 0.5 ? 'warn' : '' })
  level.style.width = `${Math.min(share, 1) * 100}%`
  const title = `${bytes(used)} of ${bytes(limit)}`
  return h('span', { class: 'gauge', title }, h('span', { class: 'bar' }, level), h('span', {}, percent))
}

let toastTimer = 0

/** @param {string} message */
export function toast(message) {
  const element = /** @type {HTMLElement} */ (document.getElementById('toast'))
  element.textContent = message
  clearTimeout(toastTimer)
  toastTimer = window.setTimeout(() => fill(element), 3000)
}

/**
 * A part of a page that is filled from the server. What it shows stays until the next load is ready, and a load
 * aborts the one before it.
 * @param {AbortSignal} pageSignal
 * @param {(signal: AbortSignal) => Promise<Content>} build
 */
export function region(pageSignal, build, className = '') {
  const element = h('div', { class: `region ${className}` })
  let controller = new AbortController()
  async function load() {
    controller.abort()
    controller = new AbortController()
    const signal = AbortSignal.any([pageSignal, controller.signal])
    element.setAttribute('aria-busy', 'true')
    const content = await build(signal).catch((error) => failure(error, load))
    if (signal.aborted) return
    element.removeAttribute('aria-busy')
    // Putting back the same element would take the focus from it.
    if (content === element.firstChild && element.childNodes.length === 1) return
    const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute('name')
    fill(element, content)
    if (focused) [...element.querySelectorAll('button')].find((it) => it.name === focused)?.focus()
  }
  return Object.assign(element, { load })
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
function failure(error, retry) {
  if (error instanceof Refusal && error.status === 403) return empty('Your roles do not allow this', error.message)
  return notice('bad', h('span', {}, messageOf(error)), button('Try again', retry))
}

/**
 * Repeats an action while the page is in view, and waits for each to end before timing the next.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} action
 * @param {number} milliseconds
 */
export function keepFresh(signal, action, milliseconds) {
  setTimeout(async () => {
    if (signal.aborted) return
    if (!document.hidden) await action()
    keepFresh(signal, action, milliseconds)
  }, milliseconds)
}
