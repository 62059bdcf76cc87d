// An item's body: shown laid out, and edited exactly as it is stored.

import { fill, h } from '../lib/dom.js'
import { bytes } from '../lib/format.js'
import { fault, indent, jsonView } from '../lib/json.js'
import { guard } from '../lib/route.js'
import { button, messageOf, notice } from '../lib/widgets.js'
import { RETURN_SIGN, asText, draftOf, fromBase64, hexDump } from './bytes.js'

/** A browser's text box is too slow with more. */
export const MAX_EDITED_BYTES = 2 << 20
const MAX_SHOWN_BYTES = 64 << 10
const MAX_DUMPED_BYTES = 4 << 10

/**
 * @param {import('./item.js').Item} item
 * @param {import('./item.js').Desk} desk
 */
export function bodySection(item, desk) {
  const body = fromBase64(item.body_base64)
  const isWhole = body.length === item.body_bytes
  const text = asText(body, !isWhole)
  const [content, problem] = [h('div', { class: 'stack' }), h('div')]

  function view() {
    const start = body.subarray(0, text === undefined ? MAX_DUMPED_BYTES : MAX_SHOWN_BYTES)
    const shown = text === undefined ? hexDump(start) : (asText(start, true) ?? '')
    const laidOut = item.type === 'json' && jsonView(shown)
    // JSON that starts with one very long string has no whole token to lay out.
    const isUseful = laidOut && (start.length === item.body_bytes || (laidOut.textContent ?? '').length > shown.length / 4)
    const rest = start.length < item.body_bytes && `The first ${bytes(start.length)} of ${bytes(item.body_bytes)}. `
    const limit = !isWhole && `Over ${bytes(MAX_EDITED_BYTES)}, a body is edited as a file: download it, then replace it.`
    fill(
      content,
      (rest || limit) && h('p', { class: 'faint' }, rest, limit),
      body.length === 0 ? h('p', { class: 'faint' }, 'The body is empty.') : isUseful ? laidOut : h('pre', { class: 'code', tabindex: 0 }, shown),
    )
    edit.hidden = !(desk.mayWrite && isWhole && text !== undefined && draftOf(text))
  }

  function startEditing() {
    const editing = new AbortController()
    function close() {
      editing.abort()
      view()
    }
    if (!desk.beginEdit(close)) return
    const editor = textEditor(AbortSignal.any([desk.signal, editing.signal]), 'Body', text ?? '', {
      wantsJson: item.type === 'json',
      save: (edited, problem) => desk.change('PUT', new TextEncoder().encode(edited), problem),
      cancel: () => (close(), edit.focus()),
    })
    edit.hidden = true
    fill(content, editor).querySelector('textarea')?.focus()
  }

  function replace() {
    const [chosen] = file.files ?? []
    file.value = ''
    if (!chosen) return
    if (chosen.size > item.size_limit) {
      fill(problem, notice('bad', `That file has ${bytes(chosen.size)}, and an item holds at most ${bytes(item.size_limit)}.`))
    } else if (confirm(`Replace the body with ${chosen.name} (${bytes(chosen.size)})?`) && desk.beginEdit(() => {})) {
      desk.change('PUT', chosen, problem)
    }
  }

  const edit = button('Edit', startEditing, { class: 'primary' })
  const file = h('input', { type: 'file', hidden: true, change: replace })
  const save = () => desk.download().catch((error) => fill(problem, notice('bad', messageOf(error))))
  const tools = [button('Download', save), desk.mayWrite && button('Replace with a file', () => file.click()), file, edit]
  view()
  return h('div', { class: 'section' }, h('header', {}, h('h3', {}, 'Body'), h('div', { class: 'tools' }, tools)), problem, content)
}

/**
 * @param {AbortSignal} signal
 * @param {string} label
 * @param {string} text
 * @param {object} options
 * @param {boolean} options.wantsJson
 * @param {(text: string, problem: HTMLElement) => unknown} options.save
 * @param {() => unknown} options.cancel
 */
export function textEditor(signal, label, text, { wantsJson, save, cancel }) {
  const draft = draftOf(text) ?? { text, hasReturns: false, restore: (/** @type {string} */ edited) => edited }
  const box = h('textarea', { class: 'code', 'aria-label': label, spellcheck: 'false', autocapitalize: 'off', keydown })
  const problem = h('div')
  box.value = draft.text
  box.setSelectionRange(0, 0)
  guard(signal, () => box.isConnected && box.value !== draft.text)

  function trySave() {
    const edited = draft.restore(box.value)
    const why = wantsJson && fault(edited)
    if (!why) return save(edited, problem)
    const anyway = button('Save it anyway', () => save(draft.restore(box.value), problem))
    fill(problem, notice('bad', h('span', {}, h('strong', {}, 'This is not JSON. '), why), anyway))
  }
  function layOut() {
    const edited = draft.restore(box.value)
    const why = fault(edited)
    fill(problem, why && notice('bad', why))
    if (!why) box.value = indent(edited)
  }
  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return
    event.preventDefault()
    trySave()
  }
  function discard() {
    box.value = draft.text
    cancel()
  }
  const hint = draft.hasReturns ? `${RETURN_SIGN} is a carriage return.` : 'It is saved exactly as written.'
  const buttons = [
    h('span', { class: 'faint' }, hint),
    wantsJson && button('Indent', layOut),
    button('Cancel', discard),
    button('Save', trySave, { class: 'primary', title: 'Ctrl+Enter' }),
  ]
  return h('div', { class: 'stack editing' }, box, problem, h('div', { class: 'tools' }, buttons))
}
