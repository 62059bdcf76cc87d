// An item's metadata and xattrs.

import { fill, h, verbatim } from '../lib/dom.js'
import { SECOND, bytes, clock, count } from '../lib/format.js'
import { jsonView } from '../lib/json.js'
import { button, gauge, notice } from '../lib/widgets.js'
import { textEditor } from './body.js'
import { draftOf } from './bytes.js'

/** @typedef {import('./item.js').Item} Item */
/** @typedef {import('./item.js').Desk} Desk */

const MAX_SHOWN_CHARACTERS = 16 << 10
const MAX_EDITED_CHARACTERS = 256 << 10
const MAX_SHOWN_XATTRS = 100

/**
 * @param {Item} item
 * @param {Desk} desk
 */
export function metadata(item, desk) {
  const form = h('div')
  /**
   * @param {string} name
   * @param {import('../lib/widgets.js').Content[]} value
   */
  const fact = (name, ...value) => h('div', {}, h('dt', {}, name), h('dd', {}, ...value))
  // A CAS is a count of nanoseconds, of which milliseconds are wanted.
  const changed = !item.locked && clock(Number(BigInt(item.cas) / 1_000_000n))
  const expiry = item.expiration === 0 ? 'Never' : clock(item.expiration * SECOND)
  const editExpiry = () => desk.beginEdit(() => fill(form)) && fill(form, expiryForm(item, desk, () => fill(form))).querySelector('input')?.focus()
  const facts = h(
    'dl',
    { class: 'facts' },
    fact('CAS', item.locked ? 'Locked' : h('span', { class: 'mono' }, item.cas)),
    fact('Changed (UTC)', changed || '–'),
    fact('Revision', count(item.rev)),
    fact('Type and flags', item.type === 'json' ? 'JSON ' : 'Binary ', h('span', { class: 'mono faint' }, `0x${item.flags.toString(16).padStart(8, '0')}`)),
    fact('Expires (UTC)', expiry, desk.mayWrite && button('Change', editExpiry, { class: 'inline', 'aria-label': 'Change the expiry' })),
    fact(`Size, of ${bytes(item.size_limit)}`, h('span', { title: `${count(item.size)} bytes` }, bytes(item.size)), gauge(item.size, item.size_limit)),
    item.key_base64 !== null && fact('Key in base64', h('span', { class: 'mono' }, item.key_base64)),
  )
  return h('div', { class: 'section' }, facts, form)
}

/**
 * @param {Item} item
 * @param {Desk} desk
 * @param {() => unknown} close
 */
function expiryForm({ expiration }, desk, close) {
  const value = expiration > 0 && clock(expiration * SECOND).replace(' ', 'T')
  const time = h('input', { type: 'datetime-local', step: 1, value, required: true, 'aria-label': 'Expiry, in UTC' })
  const problem = h('div')
  /** @param {number} seconds */
  const set = (seconds) => desk.change('PATCH', new URLSearchParams({ expiration: String(seconds) }), problem)
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault()
    const when = Date.parse(`${time.value}Z`)
    if (when > Date.now()) set(when / SECOND)
    else fill(problem, notice('bad', 'That time is past in UTC, and would delete the item.'))
  }
  const buttons = [button('Never expire', () => set(0)), button('Cancel', close), h('button', { class: 'primary' }, 'Set')]
  return h('form', { class: 'stack', submit }, h('div', { class: 'tools' }, time, h('span', { class: 'faint' }, 'UTC'), buttons), problem)
}

/**
 * @param {Item} item
 * @param {Desk} desk
 */
export function xattrSection({ xattrs }, desk) {
  /**
   * Puts an editor in `place`, and gives that back its content afterwards.
   * @param {HTMLElement} place
   * @param {string | HTMLInputElement} name
   * @param {string} text
   */
  function edit(place, name, text) {
    const editing = new AbortController()
    /** @type {Node[]} */
    let before = []
    function close() {
      if (!editing.signal.aborted) fill(place, before)
      editing.abort()
    }
    if (!desk.beginEdit(close)) return
    before = [...place.childNodes]
    const editor = textEditor(AbortSignal.any([desk.signal, editing.signal]), 'Xattr value', text, {
      wantsJson: true,
      save(value, problem) {
        if (typeof name !== 'string' && xattrs.some((it) => it.name === name.value)) {
          return fill(problem, notice('bad', 'There is an xattr of that name already.'))
        }
        return desk.change('PATCH', new URLSearchParams({ xattr: typeof name === 'string' ? name : name.value, value }), problem)
      },
      cancel: close,
    })
    const label = typeof name !== 'string' && h('label', {}, 'Name', name)
    const first = fill(place, label, editor).querySelector('input, textarea')
    if (first instanceof HTMLElement) first.focus()
  }
  const entries = xattrs.slice(0, MAX_SHOWN_XATTRS).map(({ name, text }) => {
    const rest = text.length > MAX_SHOWN_CHARACTERS && h('p', { class: 'faint' }, 'Only its start is shown.')
    const [place, problem] = [h('div', { class: 'stack' }, jsonView(text.slice(0, MAX_SHOWN_CHARACTERS)), rest), h('div')]
    const remove = () => confirm('Remove this xattr?') && desk.beginEdit(() => {}) && desk.change('PATCH', new URLSearchParams({ xattr: name }), problem)
    const tools = desk.mayWrite && [
      text.length <= MAX_EDITED_CHARACTERS && draftOf(text) && button('Edit', () => edit(place, name, text), { class: 'inline', 'aria-label': `Edit ${name}` }),
      button('Remove', remove, { class: 'inline', 'aria-label': `Remove ${name}` }),
    ]
    const title = h('h4', { class: 'mono' }, verbatim(name))
    return h('div', { class: 'stack xattr' }, h('header', {}, title, h('div', { class: 'tools' }, tools)), problem, place)
  })
  const added = h('div', { class: 'stack' })
  const add = () => edit(added, h('input', { class: 'mono', spellcheck: 'false' }), '{}')
  const head = h('header', {}, h('h3', {}, 'Xattrs'), h('div', { class: 'tools' }, desk.mayWrite && button('Add', add)))
  const note = xattrs.length === 0 ? 'None.' : xattrs.length > entries.length && `And ${count(xattrs.length - entries.length)} more.`
  return h('div', { class: 'section' }, head, entries, note && h('p', { class: 'faint' }, note), added)
}
