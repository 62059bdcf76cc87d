// A plan from EXPLAIN, as its steps in order.

import { h, verbatim } from '../lib/dom.js'
import { count, figure } from '../lib/format.js'
import { Numeral, jsonView, member, stringify } from '../lib/json.js'
import { button } from '../lib/widgets.js'

/** @typedef {import('../lib/json.js').Json} Json */

const MAX_DETAIL_CHARACTERS = 2000
const MAX_JSON_CHARACTERS = 256 << 10

/** @param {string} name */
const words = (name) => name.replace(/^[~#]/, '').replaceAll('_', ' ')

/**
 * @param {Json} value
 * @returns {string}
 */
function detail(value) {
  if (Array.isArray(value)) return value.map(detail).join(', ')
  return typeof value === 'string' ? value : stringify(value, MAX_DETAIL_CHARACTERS)
}

/**
 * The steps of an operator, or of a list of them.
 * @param {Json | undefined} plan
 * @param {Json[]} onVectors The kinds of step that the enclosing sequence runs on vectors.
 * @returns {HTMLElement[]}
 */
function steps(plan, onVectors = []) {
  if (Array.isArray(plan)) return plan.flatMap((it) => steps(it, onVectors))
  if (!(plan instanceof Map)) return []
  const [operator, vectors] = [plan.get('#operator'), plan.get('on_vectors')]
  const members = [...plan].filter(([name]) => name !== '#operator' && name !== 'on_vectors')
  if (operator === 'Sequence' && members.every(([name]) => name === '~children')) {
    return steps(plan.get('~children'), Array.isArray(vectors) ? [...vectors] : [])
  }
  // A kind is listed once, for its first step: a later scan is the other side of a join.
  const isOnVectors = onVectors.includes(operator ?? null) && onVectors.splice(onVectors.indexOf(operator ?? null), 1)
  const facts = members.filter(([name]) => !name.startsWith('~'))
  const nested = members.filter(([name]) => name.startsWith('~'))
  const head = h('header', {}, h('strong', {}, String(operator ?? 'Step')), isOnVectors && h('span', { class: 'badge good' }, 'On vectors'))
  const list = h('dl', {}, facts.flatMap(([name, value]) => [h('dt', {}, words(name)), h('dd', {}, verbatim(detail(value), MAX_DETAIL_CHARACTERS))]))
  return [h('li', {}, head, list, nested.map(([name, value]) => h('ol', { 'aria-label': words(name) }, steps(value, Array.isArray(vectors) ? [...vectors] : []))))]
}

/**
 * @param {import('../lib/json.js').JsonObject} profile
 * @returns {HTMLElement[]}
 */
function measures(profile, group = '') {
  return [...profile].flatMap(([name, value]) => {
    if (value instanceof Map) return measures(value, `${words(name)} `)
    const number = value instanceof Numeral ? Number(value.text) : undefined
    const text = number === undefined ? detail(value) : (Number.isInteger(number) ? count : figure)(number)
    return [h('div', {}, h('dt', {}, group, words(name)), h('dd', {}, text))]
  })
}

/**
 * @param {Json} explained
 * @param {() => unknown} analyze
 */
export function planView(explained, analyze) {
  const profile = member(explained, 'profile')
  const figures = profile instanceof Map && measures(profile)
  const offer = h('div', { class: 'tools' }, h('span', { class: 'faint' }, 'See what a SELECT reads, and how long it takes:'), button('Run and measure', analyze))
  const source = jsonView(stringify(explained, MAX_JSON_CHARACTERS).slice(0, MAX_JSON_CHARACTERS))
  return [
    h('div', { class: 'section' }, figures ? h('dl', { class: 'facts measures' }, figures) : offer),
    h('div', { class: 'section plan' }, h('ol', {}, steps(member(explained, 'plan'))), h('details', {}, h('summary', {}, 'As JSON'), source)),
  ]
}
