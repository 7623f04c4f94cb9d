// An addon whose `run(source)` runs a script in an isolate of its own, on the calling thread.
#include <node.h>

static void run(const v8::FunctionCallbackInfo<v8::Value> &call)
{
    v8::String::Utf8Value source(call.GetIsolate(), call[0]);
    std::vector<std::string> errors;
    auto *environment = node::GetCurrentEnvironment(call.GetIsolate()->GetCurrentContext());
    auto setup = node::CommonEnvironmentSetup::Create(
        node::GetMultiIsolatePlatform(environment), &errors, std::vector<std::string>{"inner"},
        std::vector<std::string>{}, node::EnvironmentFlags::kNoCreateInspector);
    v8::Isolate *isolate = setup->isolate();
    v8::Locker locker(isolate);
    v8::Isolate::Scope entered(isolate);
    v8::HandleScope handles(isolate);
    v8::Context::Scope in_context(setup->context());
    auto text = v8::String::NewFromUtf8(isolate, *source).ToLocalChecked();
    auto script = v8::Script::Compile(setup->context(), text).ToLocalChecked();
    script->Run(setup->context()).ToLocalChecked();
}

NODE_MODULE_INIT()
{
    NODE_SET_METHOD(exports, "run", run);
}
